"""Findings from a model behind any OpenAI-compatible endpoint."""
