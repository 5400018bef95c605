"""The panel's pages."""

from django.urls import path

from channeldashboard import connections, diagnosis
from channeldashboard.inbound import ingress, targets
from channeldashboard.project import binding, tabs

_switch = binding.SwitchView.as_view()

urlpatterns = [
    path("", tabs.index, name="index"),
    path("<channel_id>/bind/", binding.ChannelView.as_view(), name="bind"),
    path(
        "networks/<network_id>/bind/",
        binding.NetworkView.as_view(),
        name="bind_network",
    ),
    path(
        "<channel_id>/targets/", targets.TargetsView.as_view(), name="targets"
    ),
    path(
        "<channel_id>/connections/",
        connections.ConnectionsView.as_view(),
        name="connections",
    ),
    path(
        "bindings/<binding_id>/allow/",
        ingress.AllowView.as_view(),
        name="allow",
    ),
    path("bindings/<binding_id>/mode/", _switch, name="switch"),
    path(
        "networks/<network_id>/bindings/<binding_id>/mode/",
        _switch,
        name="switch",
    ),
    path(
        "bindings/<binding_id>/diagnose/",
        diagnosis.DiagnosisView.as_view(),
        name="diagnose",
    ),
]
