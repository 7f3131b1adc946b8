"""Results as pictures. They are plain images in HTML, so a saved notebook and nbconvert keep them."""
