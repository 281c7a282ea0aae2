from rankscope.trace.program cimport Program
from rankscope.trace.scanner cimport Scanner
