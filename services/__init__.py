"""One function per use case: lock, load, decide in `core`, save, emit."""
