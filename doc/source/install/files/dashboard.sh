panels=$(python -c 'import channeldashboard as m; print(m.__path__[0])')
horizon=$(python -c 'import openstack_dashboard as m; print(m.__path__[0])')
cp "$panels"/enabled/_[0-9]*.py "$horizon/local/enabled/"
cp "$panels"/local_settings.d/_[0-9]*.py "$horizon/local/local_settings.d/"
