"""The objectives and the DeepSpeed engine, on token ids and tensors."""
