"""`vs.images`: sources as `tf.data.Dataset`s."""
