# The package is the parent directory.
build:
  base-paths: [..]
list:
  base-paths: [..]
test:
  base-paths: [..]
