"""Any agent that speaks the Agent Client Protocol, and all that its presets share."""
