/* umm_malloc includes the port settings by this name. With none, it keeps its defaults. */
