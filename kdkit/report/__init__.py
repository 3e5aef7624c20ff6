"""What a run says of itself: whether it helped, why not, and the page that shows it."""
