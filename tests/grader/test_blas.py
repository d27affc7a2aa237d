from cutecamp.checks import blas


def test_the_threads_come_back_when_the_last_user_leaves():
    before = blas.threads()
    first, second = blas.one_thread(), blas.one_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert blas.threads() == 1
    assert blas.threads() == before


def test_numpys_openblas_is_found():
    assert blas._call("get") is not None
