"""The schema, one module an area. The migrations must give exactly these tables; a test compares them."""

import importlib
import pkgutil

from sqlalchemy import MetaData

metadata = MetaData()


def whole_schema() -> MetaData:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return metadata
