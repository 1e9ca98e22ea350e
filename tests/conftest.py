def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="how many seeds each property test tries")


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    if "seed" in metafunc.fixturenames and not any("seed" in mark.args[0] for mark in marks):
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds")))
