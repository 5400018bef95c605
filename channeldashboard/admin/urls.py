"""The panel's pages."""

from django.urls import path

from channeldashboard import diagnosis
from channeldashboard.admin import decisions, quotas, rules, sharing, tabs
from channeldashboard.admin.channel_page import view
from channeldashboard.admin.editor import workflow

_create = workflow.CreateView.as_view()
_rule = rules.RuleView.as_view
_quota = quotas.QuotaView.as_view()

urlpatterns = [
    path("", tabs.index, name="index"),
    path("create/", _create, name="create"),
    path("presets/<preset_name>/create/", _create, name="create_from"),
    path("reject/", decisions.RejectView.as_view(), name="reject"),
    path("approve/", decisions.ApproveView.as_view(), name="approve"),
    path("<channel_id>/", view.ChannelView.as_view(), name="show"),
    path("<channel_id>/edit/", workflow.EditView.as_view(), name="edit"),
    path("<channel_id>/share/", sharing.ShareView.as_view(), name="share"),
    path(
        "bindings/<binding_id>/diagnose/",
        diagnosis.DiagnosisView.as_view(home=("admin", "bindings")),
        name="diagnose",
    ),
    path("rules/create/", _rule(rule="rule:create"), name="create_rule"),
    path("rules/<rule_id>/edit/", _rule(rule="rule:update"), name="edit_rule"),
    path("quotas/set/", _quota, name="set_quota"),
    path("quotas/<path:project_id>/edit/", _quota, name="edit_quota"),
]
