"""The proving ground: any candidate default against three plain discounts, on many tasks. See docs/proving.md."""
