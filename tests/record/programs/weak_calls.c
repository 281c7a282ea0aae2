/* Prints whether MPI_Send_c seems to exist: to a weak reference, and to a later look-up. */
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int *, char ***);
int MPI_Finalize(void);
__attribute__((weak)) int MPI_Send_c();

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("%d %d\n", MPI_Send_c != NULL, dlsym(RTLD_DEFAULT, "MPI_Send_c") != NULL);
    return MPI_Finalize();
}
