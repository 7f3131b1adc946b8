"""Writing a model as a SavedModel that needs only TensorFlow."""
