"""The proving ground's command. See docs/proving.md, or `prove.py --help`."""

from proving.command import main

if __name__ == "__main__":
    main()
