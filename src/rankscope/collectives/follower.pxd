from rankscope.trace.program cimport Program
