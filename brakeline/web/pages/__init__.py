"""The dashboard: one module a part, each with its pages and the forms that they post."""
