"""What every task shares: errors, files, tables, model files, progress and the training loop."""
