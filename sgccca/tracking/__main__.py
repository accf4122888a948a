"""`python -m sgccca.tracking` compiles the tracker's loops."""

from sgccca.tracking.compiling import compile_loops

if __name__ == "__main__":
    compile_loops()
