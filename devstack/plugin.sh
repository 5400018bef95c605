#!/bin/bash
# DevStack plugin. In local.conf: enable_plugin channelsvc GIT_URL

CHANNELSVC_GUIDE=$CHANNELSVC_DIR/doc/source/install/files
CHANNELSVC_URL=$SERVICE_PROTOCOL://$SERVICE_HOST/channel

function is_channelsvc_controller {
    is_service_enabled channelsvc-api channelsvc-conductor channelsvc-proxy
}

function install_channelsvc {
    setup_develop "$CHANNELSVC_DIR"
    if is_service_enabled channelsvc-agent; then
        install_package haproxy ethtool
    fi
}

function configure_channelsvc_file {
    iniset "$1" DEFAULT debug "$ENABLE_DEBUG_LOG_LEVEL"
    iniset "$1" DEFAULT state_path "$CHANNELSVC_STATE_PATH"
    iniset_rpc_backend channelsvc "$1"
    setup_logging "$1"
}

function configure_channelsvc_controller {
    local conf=$CHANNELSVC_CONF section
    configure_channelsvc_file "$conf"
    iniset "$conf" database connection "$(database_connection_url channelsvc)"
    iniset "$conf" inventory notification_topic channelsvc_notifications
    iniset "$conf" proxy host "$(ipv6_unquote "$SERVICE_LISTEN_ADDRESS")"
    configure_keystone_authtoken_middleware "$conf" channelsvc
    for section in neutron nova; do
        configure_keystoneauth "$conf" channelsvc "$section"
        iniset "$conf" "$section" region_name "$REGION_NAME"
        iniset "$conf" "$section" cafile "$SSL_BUNDLE_FILE"
    done
    write_uwsgi_config "$CHANNELSVC_UWSGI_CONF" \
        channelsvc.wsgi.api:application /channel "" channelsvc-api
}

function configure_channelsvc_agent {
    local conf=$CHANNELSVC_AGENT_CONF
    configure_channelsvc_file "$conf"
    iniset "$conf" agent spawn True
    iniset "$conf" agent tunnel_host "${HOST_IP:-$HOST_IPV6}"
    iniset "$conf" agent gateway "$CHANNELSVC_GATEWAY"
    if [[ -n ${OVS_RUNDIR:-} ]]; then
        iniset "$conf" agent ovsdb_connection "unix:$OVS_RUNDIR/db.sock"
    fi
}

# Neutron's topic is added to those in use, and the policies go in files of
# their own, so that other plugins keep their settings.
function configure_openstack_for_channelsvc {
    local group=oslo_messaging_notifications topics
    topics=$(iniget "$NEUTRON_CONF" $group topics)
    if [[ -z $topics && $(iniget "$NEUTRON_CONF" $group driver) == messagingv2 ]]; then
        topics=notifications
    fi
    iniset "$NEUTRON_CONF" $group driver messagingv2
    iniset "$NEUTRON_CONF" $group topics "${topics:+$topics,}channelsvc_notifications"
    install -Dm 644 "$CHANNELSVC_GUIDE/neutron-policy.yaml" \
        "$NEUTRON_CONF_DIR/policy.d/channelsvc.yaml"
    install -Dm 644 "$CHANNELSVC_GUIDE/nova-policy.yaml" \
        "$NOVA_CONF_DIR/policy.d/channelsvc.yaml"
}

# Horizon compresses its static files after this phase, when it starts.
function configure_channelsvc_dashboard {
    local panels=$CHANNELSVC_DIR/channeldashboard
    local horizon=$HORIZON_DIR/openstack_dashboard/local
    cp "$panels"/enabled/_[0-9]*.py "$horizon/enabled/"
    cp "$panels"/local_settings.d/_[0-9]*.py "$horizon/local_settings.d/"
}

function configure_channelsvc {
    sudo install -d -o "$STACK_USER" "$CHANNELSVC_CONF_DIR" "$CHANNELSVC_STATE_PATH"
    if is_channelsvc_controller; then
        configure_channelsvc_controller
        configure_openstack_for_channelsvc
    fi
    if is_service_enabled channelsvc-agent; then
        configure_channelsvc_agent
    fi
    if is_service_enabled horizon; then
        configure_channelsvc_dashboard
    fi
}

function init_channelsvc {
    create_service_user channelsvc
    get_or_create_service channelsvc channel "Channels for OpenStack"
    get_or_create_endpoint channel "$REGION_NAME" "$CHANNELSVC_URL"
    recreate_database channelsvc
    "$(get_python_exec_prefix)/channelsvc-manage" --config-file "$CHANNELSVC_CONF" db sync
}

function start_channelsvc {
    local bin
    bin=$(get_python_exec_prefix)
    run_process channelsvc-conductor "$bin/channelsvc-conductor --config-file $CHANNELSVC_CONF"
    run_process channelsvc-proxy "$bin/channelsvc-proxy --config-file $CHANNELSVC_CONF"
    run_process channelsvc-api \
        "$(command -v uwsgi) --procname-prefix channelsvc-api --ini $CHANNELSVC_UWSGI_CONF"
    run_process channelsvc-agent \
        "$bin/channelsvc-agent --config-file $CHANNELSVC_AGENT_CONF" root root
    if is_service_enabled channelsvc-api && ! wait_for_service "$SERVICE_TIMEOUT" "$CHANNELSVC_URL/"; then
        die $LINENO "channelsvc-api did not start"
    fi
}

function stop_channelsvc {
    local service
    for service in channelsvc-{api,conductor,proxy,agent}; do
        stop_process "$service"
    done
    # The relay and HAProxy outlive the agent, but stay in its control group.
    sudo systemctl kill devstack@channelsvc-agent.service || true
}

function cleanup_channelsvc {
    remove_uwsgi_config "$CHANNELSVC_UWSGI_CONF" channelsvc-api
    rm -f "$HORIZON_DIR"/openstack_dashboard/local/{enabled,local_settings.d}/_*_channels*.py
    sudo rm -f {"$NEUTRON_CONF_DIR","$NOVA_CONF_DIR"}/policy.d/channelsvc.yaml
    sudo rm -rf "$CHANNELSVC_CONF_DIR" "$CHANNELSVC_STATE_PATH"
}

if is_service_enabled channelsvc-{api,conductor,proxy,agent}; then
    case $1:${2:-} in
    stack:install) install_channelsvc ;;
    stack:post-config) configure_channelsvc ;;
    stack:extra)
        if is_channelsvc_controller; then
            init_channelsvc
        fi
        start_channelsvc
        ;;
    unstack:*) stop_channelsvc ;;
    clean:*) cleanup_channelsvc ;;
    esac
fi
