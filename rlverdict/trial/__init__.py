"""What readers produce and checks consume: compact records, and the views that join them."""
