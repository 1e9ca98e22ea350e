"""`python -m treeforge`."""

from treeforge.cli import main

if __name__ == "__main__":
    main()
