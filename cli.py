"""Start routegen's command line from a checkout: `python cli.py compute FABRIC`."""

from routegen.cli import main

if __name__ == "__main__":
    main()
