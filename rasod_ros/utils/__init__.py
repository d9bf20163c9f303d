"""General-purpose utilities. Launch files import this package, so this file imports nothing."""
