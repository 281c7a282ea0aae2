# A number for each dimension of a torus, or for each level of a fat tree and its hosts.
ctypedef long PerLevel[25]
