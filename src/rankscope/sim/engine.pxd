from rankscope.sim.agenda cimport Agenda
from rankscope.sim.journal cimport Journal
from rankscope.sim.machine cimport Machine
from rankscope.sim.matching cimport Request
from rankscope.sim.process cimport Instance, Process
from rankscope.sim.scheduler cimport Scheduler
from rankscope.sim.sharing cimport Task
from rankscope.sim.slots cimport Slot
from rankscope.sim.streams cimport Stream, Streams
from rankscope.sim.transport cimport Transport
from rankscope.trace.program cimport Program
