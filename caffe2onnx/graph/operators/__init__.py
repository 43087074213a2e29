"""The custom operators and their bodies of standard operators. docs/operators.md states their contract."""
