"""The equations of the paper. docs/model.md maps each one to its file."""
