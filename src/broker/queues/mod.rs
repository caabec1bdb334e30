//! Reads queues for those who may see what is in them.
