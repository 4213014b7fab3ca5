"""The verification sweep."""

from brakeline.plugins import Plugin

plugin = Plugin(
    __name__,
    pipelines={"verify": "phases"},
    requires=["repos"],
    exports={"api.items": "Item get_item list_items mark_done release_items", "api.sweeping": "sweep"},
)
