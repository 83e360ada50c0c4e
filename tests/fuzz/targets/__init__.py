"""One module for each parser. It has:

PARSERS      the modules whose coverage guides the fuzzer
WORDS        pieces of the syntax, which coverage cannot find inside a regular expression
seeds()      inputs that the parser accepts
check(data)  raises on a fault; gives True if the parser accepted the input
"""

import importlib
import pkgutil

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def load(name):
    return importlib.import_module(f"{__name__}.{name}")
