import pytest


@pytest.fixture(scope="module")
def served(any_module_site):
    """A site with one worker that has the test pipelines."""
    any_module_site.configure(imports="tests.support.pipelines", api_token="s3cret-t0ken", log_format="json")
    any_module_site.worker = any_module_site.start_worker(concurrency=3)
    return any_module_site
