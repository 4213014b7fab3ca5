"""The review of a change or a pull request."""

from brakeline.plugins import Plugin

plugin = Plugin(
    __name__,
    pipelines={"review": "phases"},
    requires=["scan"],
    exports={
        "api.reviews": "dismiss_finding restore_finding review_diff review_report",
        "api.webhooks": "github_webhook",
    },
)
