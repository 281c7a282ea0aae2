/* Print every route of a platform as SimGrid finds it, one link on a line. */
#include <simgrid/engine.h>
#include <simgrid/host.h>
#include <simgrid/link.h>
#include <stdio.h>
#include <xbt/dynar.h>

int main(int argc, char **argv) {
    simgrid_init(&argc, argv);
    simgrid_load_platform(argv[1]);
    simgrid_run(); /* seals the platform */
    size_t count = sg_host_count();
    sg_host_t *hosts = sg_host_list();
    for (size_t a = 0; a < count; a++) {
        printf("host %s %.17g %d\n", sg_host_get_name(hosts[a]),
               sg_host_get_speed(hosts[a]), sg_host_core_count(hosts[a]));
        for (size_t b = 0; b < count; b++) {
            xbt_dynar_t route = xbt_dynar_new(sizeof(sg_link_t), NULL);
            sg_host_get_route(hosts[a], hosts[b], route);
            for (unsigned long hop = 0; hop < xbt_dynar_length(route); hop++) {
                sg_link_t link = xbt_dynar_get_as(route, hop, sg_link_t);
                printf("link %s %.17g %.17g %d %s %s\n", sg_link_get_name(link),
                       sg_link_get_bandwidth(link), sg_link_get_latency(link),
                       sg_link_is_shared(link), sg_host_get_name(hosts[a]),
                       sg_host_get_name(hosts[b]));
            }
            xbt_dynar_free(&route);
        }
    }
    return 0;
}
