import runpy

KERNELS = """
from sgccca.utils.jit import kernel
def twice(x): return 2 * x
def thrice(x): return 3 * x
assert kernel(twice, name="the doubler")(1) + kernel(thrice)(1) == 5
"""


def test_a_named_kernel_says_when_it_is_compiled_and_not_when_it_is_loaded(tmp_path, caplog):
    (file := tmp_path / "kernels.py").write_text(KERNELS)
    for _ in range(2):
        runpy.run_path(str(file), run_name="__main__")
    assert caplog.messages == ["Compiling the doubler; this is done once."]
