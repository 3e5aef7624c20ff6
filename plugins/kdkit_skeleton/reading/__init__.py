"""From a folder or a file as users have it to packed clips: finding clips, finding their labels, and writing."""
