"""What `kdkit new` writes."""
