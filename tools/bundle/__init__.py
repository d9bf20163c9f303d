"""Offline bundles: `build` writes one, and `install` unpacks it on a machine without a network.

The modules in `build.INSTALLER_MODULES` run on the target. They import only the standard library,
and load under Python 3.8 so that they can report an unsupported interpreter.
"""
