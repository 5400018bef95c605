/* The admin's forms: lists of checkboxes, required fields, ticked rows. */
(function () {
  'use strict';

  function filterChecklist() {
    var wanted = this.value.trim().toLowerCase();
    $(this).parent().find('.checkbox').each(function () {
      $(this).toggle($(this).text().toLowerCase().includes(wanted));
    });
  }

  function ignoreEnter(event) {
    if (event.key === 'Enter') {
      event.preventDefault();
    }
  }

  /* Which fields a channel has, and needs, depends on its protocol. */
  function followProtocol() {
    var form = $('form.channels-editor').last();
    var protocol = form.find('[name=protocol]').val();
    var callers = form.find('[name=callers]');
    callers.closest('.form-group')
      .toggle(protocol === 'inbound' || callers.prop('selectedIndex') > 0);
    form.find('[data-required-for]').each(function () {
      var needed = this.dataset.requiredFor.split(' ').includes(protocol);
      $(this).attr('aria-required', needed).closest('.form-group')
        .find('.hz-icon-required').toggleClass('hidden', !needed);
    });
    form.find('[data-toggle=tab]').each(function () {
      var marks = form.find(this.dataset.target + ' .hz-icon-required');
      $(this).find('.hz-icon-required')
        .toggleClass('hidden', !marks.not('.hidden').length);
    });
  }

  /* A dialog for several rows takes their ids in its URL. */
  function addTickedRows(event) {
    var link = event.target.closest('a.channels-for-ticked');
    if (link) {
      var query = new URLSearchParams(link.search);
      query.delete('id');
      $(link).closest('table').find('[name=object_ids]:checked')
        .each(function () { query.append('id', this.value); });
      link.search = query;
    }
  }

  document.addEventListener('click', addTickedRows, true);
  $(document)
    .on('input', '.channels-checklist [type=search]', filterChecklist)
    .on('keydown', '.channels-checklist [type=search]', ignoreEnter)
    .on('change', '.channels-editor [name=protocol]', followProtocol);
  horizon.modals.addModalInitFunction(followProtocol);
  $(followProtocol);
})();
