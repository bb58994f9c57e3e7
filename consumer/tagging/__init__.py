"""`slotstream tag`: read messages from one topic, and write them with their answers to another."""
