"""Mail on its way in and out. Nothing here knows what a turn does with it."""
