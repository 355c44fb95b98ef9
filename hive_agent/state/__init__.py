"""What an agent knows of itself: its settings, spend and holds, and the header that shows them."""
