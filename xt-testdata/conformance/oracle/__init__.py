"""The reference evaluator of docs/semantics.md, and the generator of the conformance cases."""
