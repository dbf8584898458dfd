"""Group-relative policy optimisation of action-chunking policies. docs/grpo.md is the guide."""
