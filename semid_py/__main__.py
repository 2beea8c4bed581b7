"""``python -m semid_py`` is the ``semid`` command."""

from semid_py.cli import main

if __name__ == "__main__":
    main(prog_name="semid")
