"""What later layers need of TensorFlow itself. Imported late, as that takes seconds."""
