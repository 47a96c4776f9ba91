def pytest_ignore_collect(collection_path, config):
    """These import PyTorch, so only `-m torch` reads them."""
    marks = config.getoption("markexpr")
    return True if "torch" not in marks or "not torch" in marks else None
