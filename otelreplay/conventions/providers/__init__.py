"""The HTTP bodies of model providers, with one module for each wire format.

`base` has the interface and `registry` the list. Other packages call the `wire*` modules, which choose the
format by the API's name.
"""
