package resident

func unmapProgram() {}
