"""The operations of docs/semantics.md: each result comes with a bound on its allowed error."""
