/* OpenSM's routing engine "routegen". It chooses no route: it copies the subnet out to `routegen serve`, whose socket
 * is beside this library, and copies the answer's LFTs and multicast tree in. protocol.py describes the messages. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <opensm/osm_config.h> /* first, as it decides the layout of OpenSM's structures */
#include <opensm/osm_opensm.h>
#include <opensm/osm_mcast_mgr.h>
#include <opensm/osm_version.h>

enum { MAGIC = 0x01474e52, MOST_STEPS = 64, BLOCK = IB_SMP_DATA_SIZE };
enum { DEADLINE_MS = 5000, RETRY_MS = 200, PROBE_MS = 20, GAP_MS = 10 };
struct request { uint32_t magic, ends, links, tables, width, taking_over, sweep_ms; };
struct end { uint64_t guid, node; uint16_t lid, lft_size; uint8_t type, ports, port, lmc, uplink, pad[7], name[64]; };
struct link { uint64_t node, peer; uint8_t port, peer_port, width, speed, extended_speed, fdr10, pad[2]; };
struct answer { uint32_t magic, steps, records; };
struct record { uint8_t step, is_uplink; uint16_t to, block; uint8_t ports[BLOCK]; };
/* A switch's last proved LFT and port toward the multicast root, with the cabling that they were proved on. */
struct proved { cl_map_item_t item; uint64_t peer[256]; unsigned width; uint8_t uplink, lft[]; };

#define EACH(type, each, map) \
    for (type *each = (type *)cl_qmap_head(map); &each->map_item != cl_qmap_end(map); \
         each = (type *)cl_qmap_next(&each->map_item))
#define SWITCHES(sw) EACH(osm_switch_t, sw, &osm->subn.sw_guid_tbl)
#define GUID(sw) osm_node_get_node_guid((sw)->p_node)
#define WIDTH(sw) (((sw)->max_lid_ho / BLOCK + 1u) * BLOCK)
#define PATH(sw) (&(sw)->p_node->physp_table[0].dr_path)
#define GET(sw, attribute, index, timeout, about) \
    osm_req_get(&osm->sm, PATH(sw), attribute, cl_hton32(index), TRUE, 0, timeout, CL_DISP_MSGID_NONE, about)

int wait_for_pending_transactions(osm_stats_t *stats); /* OpenSM exports these two, but no header has them */
int osm_mcast_mgr_process(osm_sm_t *sm, boolean_t all_groups);
static osm_opensm_t *osm;
static struct osm_routing_engine *engine;
static cl_qmap_t proved;
static char folder[PATH_MAX];
static pthread_t listener;
static _Atomic int service = -1; /* the connection for requests */
static uint64_t sweep_began;
static _Atomic unsigned read_one_in; /* of the switches, to audit what they hold; 0 for none */
static _Atomic uint16_t trapped_lid, stopping;

static int dial(char role) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int at = open(folder, O_PATH | O_CLOEXEC), fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", at); /* a path may not fit */
    if (connect(fd, (struct sockaddr *)&address, sizeof address) || send(fd, &role, 1, MSG_NOSIGNAL) != 1)
        fd = (close(fd), -1);
    close(at);
    return fd;
}

static int transfer(short event, void *data, size_t size, uint64_t deadline) {
    for (ssize_t done; size; size -= done, data = (char *)data + done) {
        int64_t left = (int64_t)(deadline - cl_get_time_stamp()) / 1000;
        if (left <= 0 || osm_exit_flag) return 0;
        poll(&(struct pollfd){service, event, 0}, 1, left);
        done = event == POLLIN ? recv(service, data, size, 0) : send(service, data, size, MSG_NOSIGNAL);
        if (!done || (done < 0 && errno != EAGAIN && errno != EINTR)) return 0;
        if (done < 0) done = 0;
    }
    return 1;
}

static osm_physp_t *far_end(osm_node_t *node, unsigned port) {
    return port && port < osm_node_get_num_physp(node) ? node->physp_table[port].p_remote_physp : NULL;
}

static uint64_t switch_behind(osm_switch_t *sw, unsigned port) {
    osm_physp_t *far = far_end(sw->p_node, port);
    return far && far->p_node->sw ? cl_ntoh64(GUID(far->p_node->sw)) * 257 + far->port_num : 0;
}

static struct proved *proved_for(osm_switch_t *sw) {
    cl_map_item_t *item = cl_qmap_get(&proved, GUID(sw));
    return item == cl_qmap_end(&proved) ? NULL : (struct proved *)item;
}

static void remember(osm_switch_t *sw, const uint8_t *lft, uint8_t uplink, int least_link_state) {
    struct proved *kept = calloc(1, sizeof *kept + WIDTH(sw));
    if (!kept) exit(EXIT_FAILURE); /* out of memory, so a standby should take over */
    if (proved_for(sw)) free(cl_qmap_remove(&proved, GUID(sw)));
    memcpy(kept->lft, lft, kept->width = WIDTH(sw));
    kept->uplink = uplink;
    for (unsigned port = 1; port < sw->num_ports; port++)
        if (switch_behind(sw, port) && osm_physp_get_port_state(&sw->p_node->physp_table[port]) >= least_link_state)
            kept->peer[port] = switch_behind(sw, port);
    cl_qmap_insert(&proved, GUID(sw), &kept->item);
}

static void forget(int absent_only) {
    for (cl_map_item_t *item = cl_qmap_head(&proved), *next; item != cl_qmap_end(&proved); item = next) {
        next = cl_qmap_next(item);
        if (!absent_only || !osm_get_switch_by_guid(&osm->subn, item->key)) free(cl_qmap_remove(&proved, item->key));
    }
}

static uint8_t uplink_of(osm_switch_t *sw) {
    struct proved *kept = proved_for(sw);
    uint64_t peer = kept ? kept->peer[kept->uplink] : 0;
    return peer && peer == switch_behind(sw, kept->uplink) ? kept->uplink : 0;
}

/* The last proved LFT, less the entries into cables that it was not proved with. A part of a safe routing is safe. */
static void keep_last(osm_switch_t *sw) {
    if (!proved_for(sw)) remember(sw, sw->lft, 0, IB_LINK_ACTIVE);
    struct proved *kept = proved_for(sw);
    memcpy(sw->new_lft, kept->lft, MIN(kept->width, WIDTH(sw)));
    for (unsigned port = 1; port < sw->num_ports; port++)
        if (switch_behind(sw, port) && switch_behind(sw, port) != kept->peer[port])
            for (uint8_t *at = sw->new_lft; (at = memchr(at, port, sw->new_lft + WIDTH(sw) - at));) *at = OSM_NO_PATH;
}

/* OpenSM's other threads need its lock to take in the switches' replies. */
static void settle(void) {
    cl_plock_release(&osm->lock);
    wait_for_pending_transactions(&osm->stats);
    cl_plock_excl_acquire(&osm->lock);
}

static void read_lft(osm_switch_t *sw) {
    osm_madw_context_t about = {.lft_context = {GUID(sw), FALSE}};
    unsigned top = MIN(cl_ntoh16(sw->switch_info.lin_top), sw->max_lid_ho);
    memset(sw->lft, OSM_NO_PATH, sw->lft_size);
    for (unsigned block = 0; top && block <= top / BLOCK; block++) GET(sw, IB_MAD_ATTR_LIN_FWD_TBL, block, 0, &about);
}

static char *describe_subnet(size_t *size) {
    struct request head = {MAGIC, .taking_over = osm->subn.need_update,
                           .sweep_ms = sweep_began ? (cl_get_time_stamp() - sweep_began) / 1000 : 0};
    char *text;
    FILE *out = open_memstream(&text, size);
    if (!out) return NULL;
    fwrite(&head, sizeof head, 1, out);
    EACH(osm_port_t, port, &osm->subn.port_guid_tbl) {
        osm_switch_t *sw = port->p_node->sw;
        struct end end = {cl_ntoh64(port->guid), cl_ntoh64(port->p_node->node_info.node_guid),
            cl_ntoh16(osm_port_get_base_lid(port)), sw ? cl_ntoh16(sw->switch_info.lin_cap) : 0,
            osm_node_get_type(port->p_node), port->p_node->node_info.num_ports, port->p_physp->port_num,
            osm_port_get_lmc(port), .uplink = sw ? uplink_of(sw) : 0};
        memcpy(end.name, port->p_node->node_desc.description, sizeof end.name);
        head.ends += fwrite(&end, sizeof end, 1, out);
    }
    SWITCHES(sw) for (unsigned port = 1; port < sw->num_ports; port++) {
        osm_physp_t *near = &sw->p_node->physp_table[port], *far = far_end(sw->p_node, port);
        ib_port_info_t *info = &near->port_info;
        if (far) head.links += fwrite(&(struct link){cl_ntoh64(GUID(sw)), cl_ntoh64(far->p_node->node_info.node_guid),
            port, far->port_num, info->link_width_active, ib_port_info_get_link_speed_active(info),
            ib_port_info_get_link_speed_ext_active(info), .fdr10 = near->ext_port_info.link_speed_active},
            sizeof(struct link), 1, out);
    }
    SWITCHES(sw) { /* only the LFTs that the service cannot know */
        struct proved *kept = proved_for(sw);
        head.width = WIDTH(sw);
        if (service >= 0 && kept && kept->width == head.width && !memcmp(kept->lft, sw->lft, head.width)) continue;
        head.tables += fwrite(&(uint64_t){cl_ntoh64(GUID(sw))}, 8, 1, out) * fwrite(sw->lft, head.width, 1, out);
    }
    return fclose(out) ? (free(text), NULL) : memcpy(text, &head, sizeof head);
}

/* The whole answer, or nothing. Meanwhile OpenSM answers path queries and its standbys, from the last LFTs. */
static struct record *ask(char *request, size_t size, struct answer *answer, osm_switch_t **to, size_t switches) {
    uint64_t deadline = cl_get_time_stamp() + DEADLINE_MS * 1000;
    struct record *records = NULL;
    cl_plock_release(&osm->lock);
    if (service < 0) service = dial('R');
    int ok = request && service >= 0 && transfer(POLLOUT, request, size, deadline)
        && transfer(POLLIN, answer, sizeof *answer, deadline) && answer->magic == MAGIC && answer->steps <= MOST_STEPS
        && answer->records <= answer->steps * switches * (WIDTH(to[0]) / BLOCK + 1)
        && (records = calloc(answer->records + 1, sizeof *records))
        && transfer(POLLIN, records, answer->records * sizeof *records, deadline)
        && recv(service, &(char){0}, 1, MSG_PEEK) < 1;
    for (struct record *each = records; ok && each < records + answer->records; each++) {
        ok = each->step < answer->steps && each->to < switches && each->block < WIDTH(to[0]) / BLOCK;
        for (int at = 0; ok && at < BLOCK; at++)
            ok = each->ports[at] < to[each->to]->num_ports || each->ports[at] == OSM_NO_PATH;
    }
    cl_plock_excl_acquire(&osm->lock);
    return ok ? records : (free(records), NULL);
}

/* Returns whether every switch has confirmed the step. Only then is the next one safe. */
static int load_step(unsigned step, struct record *each, size_t count, osm_switch_t **to, int new_tree) {
    for (; count--; each++) {
        osm_switch_t *sw = to[each->to];
        if (each->step != step) continue;
        if (each->is_uplink) { proved_for(sw)->uplink = each->ports[0]; new_tree = 1; continue; }
        memcpy(sw->new_lft + each->block * BLOCK, each->ports, BLOCK);
        osm_req_set(&osm->sm, PATH(sw), each->ports, BLOCK, IB_MAD_ATTR_LIN_FWD_TBL, cl_hton32(each->block), TRUE, 0, 0,
                    CL_DISP_MSGID_NONE, &(osm_madw_context_t){.lft_context = {GUID(sw), TRUE}});
    }
    cl_plock_release(&osm->lock);
    if (new_tree && !osm->subn.opt.disable_multicast) osm_mcast_mgr_process(&osm->sm, TRUE);
    cl_plock_excl_acquire(&osm->lock);
    settle();
    int confirmed = !osm_exit_flag && !osm->subn.subnet_initialization_error;
    SWITCHES(sw) confirmed &= !memcmp(sw->lft, sw->new_lft, WIDTH(sw));
    return confirmed;
}

static int build_lfts(void *context) {
    size_t switches = 0, size = 0;
    osm_switch_t **to = calloc(cl_qmap_count(&osm->subn.sw_guid_tbl), sizeof *to);
    static unsigned audits;
    unsigned one_in = atomic_exchange(&read_one_in, 0), any_route = 0, confirmed = 1;
    if (!to) return -1;
    audits += one_in > 1;
    if (osm->subn.need_update) forget(0); /* another manager may have routed since */
    SWITCHES(sw) {
        memcpy(sw->new_lft, sw->lft, WIDTH(sw));
        if (osm->subn.need_update || sw->need_update || (one_in && (switches + audits) % one_in == 0)) read_lft(sw);
        to[switches++] = sw;
    }
    settle();
    if (!recv(service, &(char){0}, 1, MSG_PEEK)) service = (close(service), -1); /* it has ended since */
    char *request = describe_subnet(&size);
    SWITCHES(sw) keep_last(sw), any_route |= sw->switch_info.lin_top;
    struct answer answer;
    struct record *records = ask(request, size, &answer, to, switches);
    if (records) {
        osm->routing_engine_used = engine; /* for the multicast of each step */
        forget(1);
        SWITCHES(sw) remember(sw, memcpy(sw->new_lft, sw->lft, WIDTH(sw)), uplink_of(sw), IB_LINK_INIT);
        for (unsigned step = 0; step < answer.steps && confirmed; step++) {
            if (step) usleep(GAP_MS * 1000); /* for the packets that took the last step's routes */
            confirmed = load_step(step, records, answer.records, to, !step && osm->subn.need_update);
        }
        SWITCHES(sw) memcpy(proved_for(sw)->lft, sw->new_lft, WIDTH(sw));
        if (!confirmed) read_one_in = 1;
    } else
        osm_log(&osm->log, OSM_LOG_SYS, "routegen: no answer from %s/socket, so the last tables stay\n", folder);
    if (!records || !confirmed || send(service, "!", 1, MSG_NOSIGNAL) != 1) service = (close(service), -1);
    int failed = !records && !any_route;
    free(request), free(records), free(to);
    return -failed; /* a value above 0 would bring minhop */
}

/* A group takes the part of the service's tree that lies between its members. */
static ib_api_status_t build_group(void *context, osm_mgrp_box_t *group) {
    cl_qlist_t list;
    cl_qmap_t members;
    int failed = osm_mcast_make_port_list_and_map(&list, &members, group);
    int block = (group->mlid - IB_LID_MCAST_START_HO) / IB_MCAST_BLOCK_SIZE;
    SWITCHES(sw) { /* OpenSM writes only the blocks in use, which would leave an older tree in the other switches */
        sw->mcast_tbl.max_block_in_use = MAX(sw->mcast_tbl.max_block_in_use, block);
        sw->num_of_mcm = 0;
    }
    for (int counted = 0; counted < 2 && cl_qlist_count(&list) > 1; counted++)
        for (cl_list_item_t *item = cl_qlist_head(&list); item != cl_qlist_end(&list); item = cl_qlist_next(item)) {
            osm_physp_t *in = ((osm_mcast_work_obj_t *)item)->p_port->p_physp;
            in = in->p_node->sw ? in : in->p_remote_physp;
            for (int hops = 0; in && in->p_node->sw && hops < IB_SUBNET_PATH_HOPS_MAX; hops++) {
                osm_switch_t *sw = in->p_node->sw;
                uint8_t up = counted && sw->num_of_mcm == cl_qlist_count(&list) ? 0 : uplink_of(sw);
                sw->num_of_mcm += !counted;
                if (counted) osm_mcast_tbl_set(&sw->mcast_tbl, group->mlid, in->port_num);
                if (counted && up) osm_mcast_tbl_set(&sw->mcast_tbl, group->mlid, up);
                in = far_end(sw->p_node, up);
            }
        }
    osm_mcast_drop_port_list(&list);
    return failed ? IB_INSUFFICIENT_MEMORY : IB_SUCCESS;
}

/* Have OpenSM read the state of a switch's first ports, which unlinks those that are down. */
static int ports_answer(osm_switch_t *sw, unsigned ports) {
    osm_madw_context_t about = {.pi_context = {.node_guid = GUID(sw), .port_guid = sw->p_node->node_info.port_guid}};
    sw->p_node->physp_discovered[1] = 0;
    osm->subn.in_sweep_hop_0 = TRUE; /* or the replies would start a discovery */
    for (unsigned port = 1; port <= ports; port++) GET(sw, IB_MAD_ATTR_PORT_INFO, port, PROBE_MS, &about);
    settle();
    osm->subn.in_sweep_hop_0 = FALSE;
    return sw->p_node->physp_discovered[1];
}

/* Whether the switch has lost a cable to a live switch, and no directed route of OpenSM's used that cable. */
static int trunk_was_lost(osm_switch_t *trapped) {
    osm_switch_t *peers[256] = {0}, *lost = NULL;
    for (unsigned port = 1; port < trapped->num_ports; port++)
        if (switch_behind(trapped, port)) peers[port] = far_end(trapped->p_node, port)->p_node->sw;
    if (!ports_answer(trapped, 1) || !ports_answer(trapped, trapped->num_ports - 1)) return 0;
    for (unsigned port = 1; port < trapped->num_ports; port++)
        if (peers[port] && !switch_behind(trapped, port)) lost = peers[port];
    SWITCHES(sw) {
        osm_physp_t *at = osm_get_port_by_guid(&osm->subn, osm->subn.sm_port_guid)->p_physp;
        for (int hop = 1; at && hop <= PATH(sw)->hop_count; hop++) at = far_end(at->p_node, PATH(sw)->path[hop]);
        if (!at) return 0;
    }
    return lost && ports_answer(lost, 1);
}

static void report(void *context, osm_epi_event_id_t event, void *data) {
    ib_mad_notice_attr_t *trap = data;
    if (event == OSM_EVENT_ID_TRAP && ib_notice_is_generic(trap) && !trapped_lid
        && cl_ntoh16(trap->g_or_v.generic.trap_num) == SM_LINK_STATE_CHANGED_TRAP) trapped_lid = trap->issuer_lid;
    if (event == OSM_EVENT_ID_SUBNET_UP && !osm->subn.subnet_initialization_error) SWITCHES(sw) sw->need_update = 0;
    if (event == OSM_EVENT_ID_SUBNET_UP) sweep_began = 0;
    if (event != OSM_EVENT_ID_HEAVY_SWEEP_START) return;
    int was_up = !sweep_began && !osm->subn.subnet_initialization_error;
    sweep_began = cl_get_time_stamp();
    /* Discovery takes most of an outage, so a lost cable is routed round before it. */
    cl_plock_excl_acquire(&osm->lock);
    osm_port_t *port = trapped_lid ? osm_get_port_by_lid(&osm->subn, trapped_lid) : NULL;
    int early = port && port->p_node->sw && service >= 0 && was_up && !osm->subn.need_update
        && osm->subn.sm_state == IB_SMINFO_STATE_MASTER && trunk_was_lost(port->p_node->sw);
    cl_plock_release(&osm->lock);
    if (early && !osm_ucast_mgr_process(&osm->sm.ucast_mgr)) wait_for_pending_transactions(&osm->stats);
    trapped_lid = 0;
}

/* A byte from the service has it asked again: 255 after a whole sweep, and n above 0 with one LFT in n read back. */
static void *listen_to_service(void *context) {
    for (uint8_t call; !stopping; usleep(RETRY_MS * 1000))
        for (int fd = dial('L'); fd >= 0;) {
            if (osm->subn.sm_state == IB_SMINFO_STATE_STANDBY) shutdown(service, SHUT_RDWR); /* another routes now */
            if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, RETRY_MS) < 1 && !stopping) continue;
            if (stopping || recv(fd, &call, 1, 0) != 1) fd = (close(fd), -1);
            if (fd < 0 || osm->subn.sm_state != IB_SMINFO_STATE_MASTER) continue;
            if (call && read_one_in != 1) read_one_in = call == 255 ? 1 : call;
            if (call == 255) osm->subn.force_heavy_sweep = TRUE;
            osm->subn.force_reroute = TRUE;
            osm_sm_signal(&osm->sm, OSM_SIGNAL_SWEEP);
        }
    return NULL;
}

static int no_hop_matrix(void *context) { return 0; }

static int set_up(struct osm_routing_engine *ours, osm_opensm_t *manager) {
    engine = ours;
    engine->build_lid_matrices = no_hop_matrix;
    engine->ucast_build_fwd_tables = build_lfts;
    engine->mcast_build_stree = build_group;
    return 0;
}

static void *create(osm_opensm_t *manager) {
    external_routing_engine_module_t module = {"routegen", set_up, NULL};
    Dl_info library;
    osm = manager;
    cl_qmap_init(&proved);
    if (osm->sm.p_lock != &osm->lock) return NULL; /* the headers were those of another build */
    if (!dladdr(&osm, &library) || !realpath(library.dli_fname, folder) || !dirname(folder)) return NULL;
    if (osm_register_external_routing_engine(osm, &module, NULL)) return NULL;
    return pthread_create(&listener, NULL, listen_to_service, NULL) ? NULL : osm;
}

static void destroy(void *context) {
    stopping = 1;
    pthread_join(listener, NULL);
    forget(0);
}

osm_event_plugin_t osm_event_plugin = {OSM_VERSION, create, destroy, report};
